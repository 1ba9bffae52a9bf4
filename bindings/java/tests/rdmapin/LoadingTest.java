package rdmapin;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.Test;

final class LoadingTest {
  @BeforeAll
  static void needDevice() {
    Checks.openOrSkip("auto").close();
  }

  @Test
  void theJarWorksAloneAndLeavesNothing(@TempDir Path parent) throws Exception {
    Path folder = Files.createDirectory(parent.resolve("a b:$c"));
    ExampleRun.with("-Djava.io.tmpdir=" + folder)
        .assertEnded(0, "misses: ", "arena: 1048576 bytes", "pool: 4096 bytes");
    assertArrayEquals(new String[0], folder.toFile().list());
  }

  @Test
  void aLibraryOnThePathNeedsNoUnpacking() throws Exception {
    ExampleRun
        .with("-Drdmapin.tmpdir=/nonexistent",
              "-Djava.library.path=" + System.getProperty("test.nativeFolder"))
        .assertEnded(0, "pool: ");
  }

  @Test
  void anUnwritableFolderIsExplained() throws Exception {
    ExampleRun.with("-Drdmapin.tmpdir=/nonexistent")
        .assertEnded(1, "native-library: cannot unpack", "-Drdmapin.tmpdir=FOLDER");
  }

  @Test
  void anotherArchitectureIsExplained() throws Exception {
    ExampleRun.with("-Dos.arch=sparcv9")
        .assertEnded(1, "no native library for linux-sparcv9", "build rdmapin");
  }
}
