/**
 * Fast, never stale RDMA memory registration.
 *
 * <p>Open a {@link rdmapin.Device}, create a {@link rdmapin.Cache} on it, and take a {@link
 * rdmapin.Lease} for each transfer. Every class is thread-safe. A refusal is a {@link
 * rdmapin.RdmapinException}; using a closed object, or closing it again, is an {@link
 * IllegalStateException}. Nothing is closed by the collector, which cannot know whether a peer is
 * still using a key.
 */
package rdmapin;
