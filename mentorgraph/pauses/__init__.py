"""How a LangGraph run waits for a person, and how their answer reaches the gate."""
