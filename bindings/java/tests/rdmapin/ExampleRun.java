package rdmapin;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** The example, in a JVM of its own. */
record ExampleRun(int status, String output) {
  static ExampleRun with(String... options) throws IOException, InterruptedException {
    return under(List.of(), options);
  }

  /** {@code launcher} is a command that runs the rest of its arguments. */
  static ExampleRun under(List<String> launcher, String... options)
      throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(launcher);
    command.addAll(List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                           "-Xcheck:jni", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-cp",
                           System.getProperty("java.class.path"),
                           "-Djava.library.path=/nonexistent"));
    command.addAll(List.of(options));
    command.add("Example");
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
    builder.environment().remove("LD_LIBRARY_PATH");
    Process process = builder.start();
    String output = new String(process.getInputStream().readAllBytes());
    return new ExampleRun(process.waitFor(), output);
  }

  void assertEnded(int expected, String... parts) {
    assertEquals(expected, status, output);
    for (String part : parts) assertTrue(output.contains(part), output);
  }
}
