import java.net.Socket;

class SocketClient {
    public static void main(String[] arguments) throws Exception {
        try (var socket = new Socket(System.getenv("HOST"), Integer.parseInt(System.getenv("PORT")))) {
            socket.getOutputStream().write("GET / HTTP/1.0\r\n\r\n".getBytes());
            socket.getInputStream().transferTo(System.out);
        }
    }
}
