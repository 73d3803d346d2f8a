"""Training, alarms, the monitor and offline analytics."""
