from . import datasets as datasets
from . import io as io
from . import linf as linf
from . import metrics as metrics
from .errors import InfeasibleError as InfeasibleError
from .errors import InputError as InputError
from .errors import Mtp2Error as Mtp2Error
from .errors import NotConvergedError as NotConvergedError
