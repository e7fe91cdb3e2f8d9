//! One module for each issuer, over one HTTP client.
