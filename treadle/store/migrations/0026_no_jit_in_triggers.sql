-- Under `enable_seqscan = off`, a table that has no suitable index gets a huge cost. That set off the JIT compiler,
-- which added some 60 ms to each write of a Store item.
ALTER FUNCTION enter_item SET jit = off;
ALTER FUNCTION unqueue_delivery SET jit = off;
ALTER FUNCTION forget_delivery_words SET jit = off;
