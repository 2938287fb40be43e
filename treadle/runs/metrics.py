"""The Prometheus metrics of one process. No label names a user or a thread."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180)


class Metrics:
    """The metrics, in a registry of their own so that a process can have several apps."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        self.requests = Counter("treadle_requests", "HTTP requests.", ["method", "route", "status"], registry=registry)
        self.request_seconds = Histogram(
            "treadle_request_seconds", "Time until a response began.", ["route"], buckets=_BUCKETS, registry=registry
        )
        self.runs = Counter("treadle_runs", "Runs that ended here.", ["status"], registry=registry)
        self.run_seconds = Histogram(
            "treadle_run_seconds", "Time an attempt took.", buckets=_BUCKETS, registry=registry
        )
        self.running = Gauge("treadle_runs_running", "Runs that this worker holds.", registry=registry)
        self.queued = Gauge("treadle_runs_queued", "Runs that wait for any worker.", registry=registry)
        self.recovered = Counter("treadle_runs_recovered", "Runs taken from a lost worker.", registry=registry)
        self.loop_blocked_seconds = Counter(
            "treadle_loop_blocked_seconds", "Time that an event loop was blocked.", ["loop"], registry=registry
        )
        self.hung_calls = Gauge(
            "treadle_tool_calls_hung", "Threads that run on after their call was given up.", ["tool"], registry=registry
        )
        self.tokens = Counter("treadle_tokens", "Model tokens.", ["kind"], registry=registry)
        self.task_restarts = Counter(
            "treadle_task_restarts", "Restarts of background tasks.", ["task"], registry=registry
        )
