<p xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xsl:version="3.0">
  <xsl:value-of select="sum(//@price)"/>
</p>
