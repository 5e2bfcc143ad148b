"""What decides where a pod may go, one file a kind of rule. All but `Plugins` are Kubernetes'."""
