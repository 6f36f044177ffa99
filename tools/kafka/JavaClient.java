// The Java half of java-client.mjs. Each line of input is a JSON request with an id, served on a thread of its own.
// The answer is any number of lines {id, item}, then {id} or {id, error}. Bytes travel as base64.

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

public class JavaClient {
  static final long PATIENCE_MS = 60_000;
  static final ObjectMapper JSON = new ObjectMapper();
  static final PrintStream OUT =
      new PrintStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16));

  public static void main(String[] args) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      JsonNode request = JSON.readTree(line);
      new Thread(() -> serve(request)).start();
    }
    System.exit(0);
  }

  static void serve(JsonNode request) {
    int id = request.get("id").asInt();
    try {
      switch (request.get("command").asText()) {
        case "read" -> read(id, request);
        case "transactions" -> transactions(id, request);
        default -> place(id, request);
      }
      reply(Map.of("id", id));
    } catch (Throwable failure) {
      String cause = failure.getCause() == null ? "" : ", caused by " + failure.getCause();
      reply(Map.of("id", id, "error", failure + cause));
    }
    OUT.flush();
  }

  static synchronized void reply(Map<String, Object> line) {
    try {
      OUT.write(JSON.writeValueAsBytes(line));
      OUT.write('\n');
    } catch (IOException failure) {
      throw new IllegalStateException(failure);
    }
  }

  static void place(int id, JsonNode request) throws IOException {
    int partitionCount = request.get("partitionCount").asInt();
    for (JsonNode key : request.get("keys")) {
      reply(Map.of("id", id, "item", BuiltInPartitioner.partitionForKey(key.binaryValue(), partitionCount)));
    }
  }

  static void transactions(int id, JsonNode request) throws Exception {
    try (var admin = Admin.create(Map.of("bootstrap.servers", request.get("brokers").asText()))) {
      for (var listing : admin.listTransactions().all().get()) {
        reply(Map.of("id", id, "item", listing.state().toString()));
      }
    }
  }

  static KafkaConsumer<byte[], byte[]> consumer(JsonNode request, String isolation) {
    Map<String, Object> config = Map.of(
        "bootstrap.servers", request.get("brokers").asText(),
        "isolation.level", isolation,
        "allow.auto.create.topics", false,
        "enable.metrics.push", false,
        "auto.offset.reset", "earliest",
        "fetch.max.wait.ms", 20,
        "max.poll.records", 10_000);
    return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  /** These ignore open transactions, so a reader of committed records gets there only once each has ended. */
  static Map<TopicPartition, Long> highWatermarks(JsonNode request, List<TopicPartition> partitions) {
    try (var consumer = consumer(request, "read_uncommitted")) {
      return consumer.endOffsets(partitions);
    }
  }

  /** A broker that has just started may not have heard of the topic yet. */
  static List<TopicPartition> partitionsOf(KafkaConsumer<?, ?> consumer, String topic) throws InterruptedException {
    for (int attempt = 0; attempt < 50; attempt++) {
      var found = consumer.partitionsFor(topic);
      if (!found.isEmpty()) return found.stream().map(info -> new TopicPartition(topic, info.partition())).toList();
      Thread.sleep(100);
    }
    throw new IllegalArgumentException("there is no topic " + topic);
  }

  static void read(int id, JsonNode request) throws InterruptedException {
    String topic = request.get("topic").asText();
    long atLeast = request.get("atLeast").asLong();
    try (var consumer = consumer(request, request.get("isolation").asText())) {
      List<TopicPartition> partitions = partitionsOf(consumer, topic);
      consumer.assign(partitions);
      Map<TopicPartition, Long> ends =
          request.get("settled").asBoolean() ? highWatermarks(request, partitions) : consumer.endOffsets(partitions);

      long count = 0;
      long deadline = System.currentTimeMillis() + PATIENCE_MS;
      while (count < atLeast || partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
        var records = consumer.poll(Duration.ofMillis(50));
        for (var record : records) {
          var headers = new ArrayList<Object>();
          for (var header : record.headers()) headers.add(Arrays.asList(header.key(), header.value()));
          reply(Map.of("id", id, "item", Arrays.asList(
              record.partition(), record.offset(), record.timestamp(), record.timestampType().name,
              record.key(), record.value(), headers)));
        }
        count += records.count();
        if (!records.isEmpty()) deadline = System.currentTimeMillis() + PATIENCE_MS;
        else if (System.currentTimeMillis() > deadline) {
          throw new IllegalStateException(
              "stuck after " + count + " records, wanting at least " + atLeast + " and the end offsets " + ends);
        }
      }
    }
  }
}
