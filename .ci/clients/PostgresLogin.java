import java.sql.DriverManager;

/** Prints whom the server takes the client of a JDBC URL for. */
public class PostgresLogin {
    public static void main(String[] arguments) throws Exception {
        try (var connection = DriverManager.getConnection(arguments[0])) {
            var rows = connection.createStatement().executeQuery("SELECT current_user");
            rows.next();
            System.out.println(rows.getString(1));
        }
    }
}
