"""AWS's Elastic Fabric Adapter, as the EKS user guide sets it up."""

RESOURCE = "vpc.amazonaws.com/efa"
HUGE_PAGES = "hugepages-2Mi"
HUGE_PAGES_SET_ASIDE_MIB = 5128 * 2  # by the driver, out of the node's ordinary memory
HUGE_PAGES_PER_POD = "5120Mi"
VARIABLES = {"FI_PROVIDER": "efa"}
NCCL_VARIABLES = {"NCCL_BUFFSIZE": "8388608", "NCCL_P2P_NET_CHUNKSIZE": "524288"}
