"""The site, its codes and its state, as plain values. Nothing here touches a file or a socket."""
