"""The monitor: stores readings, raises alarms, tells people, and ships parameters.

`depot.Depot` is everything that is stored and every operation on it; it needs no running monitor.
`service.Monitor` adds the broker and the threads that take readings in.
"""
