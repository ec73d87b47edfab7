"""One model request and its answer. It knows no LangGraph, and changes nothing in the ledger."""
