"""From a request to a trace: the objective, the plan cache and the forward and backward passes."""
