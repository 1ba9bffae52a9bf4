package rdmapin;

import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import java.util.ArrayList;
import java.util.List;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs test classes for CTest. JUnit's own launcher would let a skip look like a pass. */
public final class Runner implements TestExecutionListener {
  private static final int SKIPPED = 77;

  private final List<String> skips = new ArrayList<>();
  private int passed;
  private int failed;

  private Runner() {}

  public static void main(String[] classes) {
    LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request();
    for (String name : classes) request.selectors(selectClass(name));
    Runner runner = new Runner();
    LauncherFactory.create().execute(request.build(), runner);
    if (runner.failed != 0 || runner.passed + runner.skips.size() == 0) System.exit(1);
    runner.skips.forEach(reason -> System.out.println("skipped: " + reason));
    System.exit(runner.skips.isEmpty() ? 0 : SKIPPED);
  }

  @Override
  public void executionFinished(TestIdentifier test, TestExecutionResult result) {
    if (test.isTest()) System.out.println(result.getStatus() + " " + test.getDisplayName());
    if (result.getStatus() == TestExecutionResult.Status.SUCCESSFUL) {
      if (test.isTest()) ++passed;
    } else if (result.getStatus() == TestExecutionResult.Status.ABORTED) {
      String reason = result.getThrowable().orElseThrow().getMessage();
      skips.add(reason.replace("Assumption failed: ", "").replace('\n', ' '));
    } else {
      ++failed;
      result.getThrowable().ifPresent(failure -> failure.printStackTrace(System.out));
    }
  }
}
