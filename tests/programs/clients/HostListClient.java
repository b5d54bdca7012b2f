import java.sql.DriverManager;

class HostListClient {
    public static void main(String[] arguments) throws Exception {
        var rows = DriverManager.getConnection(arguments[0]).createStatement().executeQuery("select 'answer-42'");
        rows.next();
        System.out.println(rows.getString(1));
    }
}
