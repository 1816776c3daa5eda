"""The file formats of RDF. `parsing` reads them, and `writing` writes them."""
