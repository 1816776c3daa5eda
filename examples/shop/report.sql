-- Each product, from one snapshot of what all five drivers wrote.
WITH viewed AS (            -- Cassandra
    SELECT product, count(*) AS views FROM page_views GROUP BY product
), waiting AS (             -- Redis
    SELECT field AS product, sum(value::INT) AS in_carts
    FROM kv.hashes WHERE key LIKE 'cart:%' GROUP BY field
), ordered AS (             -- MongoDB
    SELECT line.product, sum(line.quantity) AS sold
    FROM orders, unnest(lines) AS t(line) GROUP BY line.product
), buyers AS (              -- Neo4j, joined to PostgreSQL
    SELECT product, count(*) AS buyers, sum(balance) AS credit
    FROM cypher('MATCH (c:Customer)-[:BOUGHT]->(p) RETURN c.id AS id, p.id AS product')
    JOIN accounts USING (id) GROUP BY product
)
SELECT product, views,
       coalesce(in_carts, 0) AS in_carts,
       coalesce(sold, 0) * price AS revenue,
       coalesce(buyers, 0) AS buyers,
       coalesce(credit, 0) AS credit
FROM (SELECT _id AS product, price FROM products)
LEFT JOIN viewed USING (product)
LEFT JOIN waiting USING (product)
LEFT JOIN ordered USING (product)
LEFT JOIN buyers USING (product)
ORDER BY revenue DESC
