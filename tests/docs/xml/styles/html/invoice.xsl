<xsl:stylesheet xmlns:xsl="http://www.w3.org/1999/XSL/Transform" version="3.0">
  <xsl:import href="../items.xsl"/>
  <xsl:template match="/"><ul><xsl:apply-templates/></ul></xsl:template>
</xsl:stylesheet>
