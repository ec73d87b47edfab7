"""What our graph and LangChain's agent both need: who is calling, and how a run pauses and resumes."""
