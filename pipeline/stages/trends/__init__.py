"""The trends stage: each node's share of the documents in each period or group."""
