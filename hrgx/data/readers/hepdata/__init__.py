"""Readers for HEPData tables and records. Each layout is parsed to the types in `variables`, then to rows."""
