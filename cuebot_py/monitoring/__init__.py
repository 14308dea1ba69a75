"""Works out the farm's metrics, and reads cards' load from Prometheus."""
