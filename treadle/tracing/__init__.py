"""OpenTelemetry traces. Only `export.py` uses the SDK, and it is imported only when tracing is turned on."""
