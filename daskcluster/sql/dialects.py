"""The databases that a query can be written for. This module imports nothing heavy."""

from typing import Literal

Dialect = Literal["postgres", "sqlite", "duckdb", "bigquery", "snowflake", "spark"]
