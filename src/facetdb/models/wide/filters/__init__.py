"""HBase's filter language: `syntax` reads it, `vocabulary` has each filter, `sieves` joins them."""
