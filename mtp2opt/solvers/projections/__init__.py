"""Proximal Newton with Dykstra's projections, which both forms share."""
