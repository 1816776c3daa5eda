"""RDF: quads in named graphs, and SPARQL over them."""
