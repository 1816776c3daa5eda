"""Collections of XML documents, with XPath, XQuery and XSLT."""
