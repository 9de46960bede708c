"""The tests behind docs/guarantees.md. `make torture` runs their long forms."""
