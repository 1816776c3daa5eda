import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Prints what the JDBC driver gets from a server that has run postgres_schema.sql. */
public class PostgresDriver {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            statements(connection);
            metadata(connection.getMetaData(), connection.getSchema());
        }
    }

    static void statements(Connection connection) throws SQLException {
        connection.createStatement().execute("""
            CREATE TABLE item (id serial PRIMARY KEY, name varchar(20) NOT NULL UNIQUE,
                price numeric(8, 2), at timestamptz, day date, token uuid, raw bytea, sizes int[])""");
        connection.setAutoCommit(false);
        PreparedStatement insert = connection.prepareStatement(
            "INSERT INTO item (name, price, at, day, token, raw, sizes) VALUES (?, ?, ?, ?, ?, ?, ?)",
            new String[] {"id"});
        for (int n = 0; n < 12; n++) {
            insert.setString(1, "item " + n);
            insert.setBigDecimal(2, BigDecimal.valueOf(n * 125, 2));
            insert.setObject(3, OffsetDateTime.of(2024, 1, 1 + n, 12, 0, 0, 0, ZoneOffset.UTC));
            insert.setDate(4, java.sql.Date.valueOf("2024-02-29"));
            insert.setObject(5, new UUID(1, n));
            insert.setBytes(6, new byte[] {0, (byte) n});
            insert.setArray(7, connection.createArrayOf("int4", new Integer[] {n, null}));
            insert.addBatch();
        }
        System.out.println(Arrays.toString(insert.executeBatch()));
        show("keys", insert.getGeneratedKeys());
        connection.commit();

        Savepoint before = connection.setSavepoint();
        try {
            connection.createStatement().execute("INSERT INTO item (name) VALUES ('item 1')");
        } catch (SQLException refusal) {
            System.out.println(refusal.getSQLState());
            connection.rollback(before);
        }

        PreparedStatement select = connection.prepareStatement(
            "SELECT * FROM item WHERE price >= ? ORDER BY id");
        select.setFetchSize(5);
        for (int least = 0; least < 7; least++) {  // The sixth is prepared, and answered in binary.
            select.setInt(1, least);
            show("items", select.executeQuery());
        }
        ResultSetMetaData columns = select.getMetaData();
        for (int at = 1; at <= columns.getColumnCount(); at++) {
            System.out.println(List.of(columns.getColumnLabel(at), columns.getColumnType(at),
                columns.getColumnClassName(at), columns.getPrecision(at), columns.getScale(at)));
        }
        connection.setAutoCommit(true);
        System.out.println(connection.isValid(10));
    }

    static void metadata(DatabaseMetaData data, String schema) throws SQLException {
        show("schemas", data.getSchemas(null, schema), "TABLE_SCHEM");
        for (String name : List.of("parent", "child", "named", "item")) {
            show("tables", data.getTables(null, schema, name, null));
            show("columns", data.getColumns(null, schema, name, "%"));
            show("primary", data.getPrimaryKeys(null, schema, name));
            show("imported", data.getImportedKeys(null, schema, name));
            show("exported", data.getExportedKeys(null, schema, name));
            show("indexes", data.getIndexInfo(null, schema, name, false, true), "INDEX_NAME",
                "NON_UNIQUE", "ORDINAL_POSITION", "COLUMN_NAME", "ASC_OR_DESC", "FILTER_CONDITION");
        }
        show("functions", data.getFunctions(null, schema, "%"));
        show("procedures", data.getProcedures(null, schema, "%"));
        show("defined types", data.getUDTs(null, schema, "%", new int[] {Types.DISTINCT}));
        show("identifier", data.getBestRowIdentifier(null, schema, "parent", 0, true));
        System.out.println(data.getSQLKeywords().contains("returning"));
        ResultSet types = data.getTypeInfo();
        Set<String> known = new TreeSet<>();
        while (types.next()) {
            known.add(types.getString("TYPE_NAME") + " " + types.getInt("DATA_TYPE"));
        }
        known.removeIf(type -> !type.matches("_?(int.|text|varchar|numeric|uuid|jsonb|serial) .*"));
        System.out.println(known);
        show("only here", data.getTables(null, null, "%", new String[] {"TABLE"}), "TABLE_NAME");
        show("only here", data.getColumns(null, null, "orders", "%"), "COLUMN_NAME", "TYPE_NAME");
    }

    static void show(String title, ResultSet rows, String... labels) throws SQLException {
        List<String> shown = new ArrayList<>(List.of(labels));
        for (int at = 1; labels.length == 0 && at <= rows.getMetaData().getColumnCount(); at++) {
            shown.add(rows.getMetaData().getColumnLabel(at));
        }
        while (rows.next()) {
            StringBuilder line = new StringBuilder(title);
            for (String label : shown) {
                Object value = rows.getObject(label);
                value = value instanceof byte[] bytes ? Arrays.toString(bytes) : value;
                line.append(" ").append(label).append("=").append(value);
            }
            System.out.println(line);
        }
    }
}
