// A broker plugin that takes clients' metrics (KIP-714), parses them with Kafka's own OpenTelemetry classes, and
// appends a line to the file "test.metrics.file" for each data point.
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import org.apache.kafka.common.metrics.KafkaMetric;
import org.apache.kafka.common.metrics.MetricsReporter;
import org.apache.kafka.server.telemetry.ClientTelemetry;
import org.apache.kafka.server.telemetry.ClientTelemetryPayload;
import org.apache.kafka.server.telemetry.ClientTelemetryReceiver;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.MetricsData;

public class MetricsReceiver implements MetricsReporter, ClientTelemetry {
  private Path file;

  /** An agent's jar is added to the class path, which is all that this is an agent for. */
  public static void premain(String arguments) {}

  public void configure(Map<String, ?> configs) {
    file = Path.of((String) configs.get("test.metrics.file"));
  }

  public ClientTelemetryReceiver clientReceiver() {
    return (context, payload) -> {
      try {
        Files.writeString(file, linesOf(context.clientId(), payload), StandardOpenOption.APPEND);
        // A test that acts on these lines then meets a push that is still unanswered.
        LockSupport.parkNanos(150_000_000);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    };
  }

  private static String linesOf(String clientId, ClientTelemetryPayload payload) throws IOException {
    var lines = new StringBuilder();
    for (var resource : MetricsData.parseFrom(payload.data()).getResourceMetricsList()) {
      for (var metric : resource.getScopeMetrics(0).getMetricsList()) {
        var sum = metric.getSum();
        var kind = metric.hasSum() && sum.getIsMonotonic() ? sum.getAggregationTemporality().name() : "GAUGE";
        for (var point : metric.hasSum() ? sum.getDataPointsList() : metric.getGauge().getDataPointsList()) {
          var labels = point.getAttributesList().stream()
              .map(label -> label.getKey() + "=" + label.getValue().getStringValue())
              .collect(Collectors.joining(","));
          lines.append(String.join("\t", clientId, "" + payload.isTerminating(), metric.getName(), kind, labels,
              "" + point.getAsDouble(), point.getTimeUnixNano() / 1_000_000 + "\n"));
        }
      }
    }
    return lines.toString();
  }

  public void init(List<KafkaMetric> metrics) {}

  public void metricChange(KafkaMetric metric) {}

  public void metricRemoval(KafkaMetric metric) {}

  public void close() {}
}
