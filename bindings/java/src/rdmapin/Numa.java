package rdmapin;

/** Where an arena or pool is placed. */
public record Numa(Policy policy, int node) {
  /** In the order of RDMAPIN_NUMA_*. */
  public enum Policy { CARD, ANY, NODE, INTERLEAVE }

  /** Prefers the node of the cache's first card that has one. */
  public static final Numa CARD = new Numa(Policy.CARD, 0);
  /** As the process's own policy says. */
  public static final Numa ANY = new Numa(Policy.ANY, 0);
  public static final Numa INTERLEAVE = new Numa(Policy.INTERLEAVE, 0);

  public Numa {
    java.util.Objects.requireNonNull(policy, "policy");
    RdmapinException.notNegative(node, "node");
  }

  /** Only on that node. */
  public static Numa onNode(int node) {
    return new Numa(Policy.NODE, node);
  }
}
