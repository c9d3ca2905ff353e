"""Changes to a request that may remove a finding."""
