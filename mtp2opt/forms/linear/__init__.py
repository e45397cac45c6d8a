"""Any loss under any linear constraints."""
