//! Credentials, freshness, the cache and the engine.
