"""The LangGraph side: state, nodes, the routing edge, and recovery after a crash."""
