"""What data can and cannot support: error bars, certificates and evidence."""
