"""PostgreSQL 14 and later with pgvector, through psycopg 3."""

from hybridsearcher.drivers.postgresql.driver import PostgresDriver

__all__ = ["PostgresDriver"]
