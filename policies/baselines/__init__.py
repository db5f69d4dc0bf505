"""The prompted agents that Multi² is compared with: ReAct, Reflexion and SwiftSage."""
