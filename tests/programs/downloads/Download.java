// See download.sh.
import java.io.FileInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Stream;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

class Download {
    static SSLContext trustingTheServer() throws Exception {
        var store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        store.setCertificateEntry("server", CertificateFactory.getInstance("X.509")
            .generateCertificate(new FileInputStream("cert.pem")));
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }

    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1)
            .sslContext(trustingTheServer()).build();
        var request = HttpRequest.newBuilder(URI.create(System.getenv("URL"))).build();
        try {
            for (int round = 0; round < Integer.parseInt(arguments[0]); round++)
                for (var answer : Stream.generate(() -> client.sendAsync(request, BodyHandlers.ofByteArray()))
                         .limit(Integer.parseInt(arguments[1])).toList())
                    System.out.write(answer.get(Integer.parseInt(arguments[2]), TimeUnit.SECONDS).body());
        } catch (ExecutionException | TimeoutException error) {
            System.err.println(error);
            System.exit(1);
        }
        System.out.flush();
        System.exit(0);
    }
}
