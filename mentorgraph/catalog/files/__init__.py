"""Specialists from YAML files."""

from mentorgraph.catalog.files.loading import load_agents

__all__ = ["load_agents"]
