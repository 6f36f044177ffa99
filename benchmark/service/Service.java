import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** The service on the Java producer and the JDK's HTTP server. service.js describes its arguments and the rest. */
public final class Service {
  public static void main(String[] args) throws IOException {
    String topic = args[1];
    List<String> keys = Files.readAllLines(Path.of(args[2]));
    List<String> values = Files.readAllLines(Path.of(args[3]));
    Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", args[0]));
    if (args[4].equals("linger-0")) config.put("linger.ms", 0);
    KafkaProducer<String, String> producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());

    // The callers keep their connections for the whole run.
    System.setProperty("sun.net.httpserver.maxIdleConnections", "10000");
    System.setProperty("sun.net.httpserver.idleInterval", "86400");
    System.setProperty("sun.net.httpserver.nodelay", "true");
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 1024);
    AtomicInteger sentCount = new AtomicInteger();
    server.createContext("/bare", exchange -> answer(exchange, null));
    server.createContext("/event", exchange -> {
      int i = sentCount.getAndIncrement();
      var record = new ProducerRecord<>(topic, keys.get(i % keys.size()), values.get(i % values.size()));
      producer.send(record, (metadata, error) -> answer(exchange, error));
    });
    server.start();

    System.out.println(server.getAddress().getPort());
    for (Scanner questions = new Scanner(System.in); questions.hasNextLine(); questions.nextLine()) {
      producer.metrics().forEach((name, metric) -> {
        boolean isCount = name.name().equals("request-total") && name.group().equals("producer-metrics");
        if (isCount) System.out.println(metric.metricValue());
      });
    }
    Runtime.getRuntime().halt(0);
  }

  private static void answer(HttpExchange exchange, Exception error) {
    try (exchange) {
      if (error != null) throw error;
      exchange.sendResponseHeaders(204, -1);
    } catch (Exception failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
