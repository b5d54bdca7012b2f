import java.sql.*;
import java.util.Scanner;

/** For each line of HOST and SSLMODE on its input, logs in to PostgreSQL once, with JDBC. */
public class Logins {
    static void logIn(String host, String mode) {
        String url = "jdbc:postgresql://" + host + ":7000/postgres?user=tester&sslmode=" + mode
            + "&connectTimeout=30&sslResponseTimeout=30000";
        try (Connection connection = DriverManager.getConnection(url)) {
            connection.createStatement().execute("select 1");
        } catch (SQLException error) {
            System.out.println("jdbc ends badly: " + url + ": " + error + ": " + error.getCause());
            return;
        }
        System.out.println("jdbc ends well");
    }

    public static void main(String[] arguments) throws Exception {
        Class.forName("org.postgresql.Driver");
        for (Scanner input = new Scanner(System.in); input.hasNextLine();) {
            String[] words = input.nextLine().split(" ");
            new Thread(() -> logIn(words[0], words[1])).start();
        }
    }
}
