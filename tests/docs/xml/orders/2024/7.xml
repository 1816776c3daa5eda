<order id="7" customer="ALFKI"><item sku="tea" price="4.50"/></order>
