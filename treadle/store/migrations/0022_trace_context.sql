-- The W3C `traceparent` and `tracestate` of the span that accepted a run, which every attempt at it continues. It is
-- NULL while tracing is off. Like `request`, it goes when the run ends.
ALTER TABLE runs ADD trace_context jsonb;
