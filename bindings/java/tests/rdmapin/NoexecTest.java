package rdmapin;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.Test;

final class NoexecTest {
  @Test
  void aNoexecFolderIsExplained(@TempDir Path folder) throws Exception {
    // The mount is seen only by that JVM, and ends with it.
    String script = "unshare --map-root-user --mount sh -c "
        + "'mount -t tmpfs -o noexec none \"$0\" && echo mounted && exec \"$@\"' \"$0\" \"$@\"";
    ExampleRun run = ExampleRun.under(List.of("sh", "-c", script, folder.toString()),
                                      "-Djava.io.tmpdir=" + folder);
    assumeTrue(run.output().contains("mounted\n"), "cannot make a private mount: " + run.output());
    run.assertEnded(1, "mounted noexec", "-Drdmapin.tmpdir=FOLDER");
  }
}
