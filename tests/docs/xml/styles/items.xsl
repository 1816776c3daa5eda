<xsl:stylesheet xmlns:xsl="http://www.w3.org/1999/XSL/Transform" version="3.0">
  <xsl:template match="item"><li><xsl:value-of select="@sku"/></li></xsl:template>
</xsl:stylesheet>
