"""What a pod's owner should know about its placement. Commands print these as notices."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from netcost.model.phrases import abridged

_NAMED = 3


class Reason(StrEnum):
    """An event's `reason`. People alert on these, so they never change.

    `make reference` writes docs/events.md from the docstrings.
    """

    INVALID_ANNOTATION = "InvalidAnnotation"
    """An annotation is malformed or misspelt. The message says what was used instead."""
    INVALID_LABEL = "InvalidLabel"
    """A label is malformed, or should be an annotation."""
    INVALID_GROUP = "InvalidGroup"
    """The pod's PodGroup or AppGroup has a bad value."""
    UNKNOWN_PEER = "UnknownPeer"
    """A peer matches nothing. It may be misspelt."""
    UNKNOWN_VOLUME = "UnknownVolume"
    """The pod names a claim or a volume that netcost cannot see."""
    PREFERENCE_UNMET = "PreferenceUnmet"
    """No node that fits meets one of the pod's preferences."""
    NOT_REDUNDANT = "NotRedundant"
    """All replicas are on one node, or too many are in one zone."""
    NETWORK_UNMEASURED = "NetworkUnmeasured"
    """A peer or a limit could not be used, because its links are not measured."""
    LOAD_UNMEASURED = "LoadUnmeasured"
    """No node's load, or GPU load, is measured."""
    EXPORTER_UNREACHABLE = "ExporterUnreachable"
    """The pod was placed on the last snapshot or, once that had expired, on requests alone."""
    REMEASURED = "Remeasured"
    """The measurement that the label `update` asked for is complete."""
    REMEASURE_INCOMPLETE = "RemeasureIncomplete"
    """A new measurement was cut short, and older values were used."""
    NO_POWER_MODEL = "NoPowerModel"
    """The plugin `Peaks` is on, but has a model for no node."""
    LIMIT_UNCONFIRMED = "LimitUnconfirmed"
    """A hard limit rests on an estimate, because its link could not be measured."""
    INCOMPLETE = "ApplicationIncomplete"
    """Too few of the application's pods exist."""
    DOES_NOT_FIT = "ApplicationDoesNotFit"
    """The message says which pod lacks what, and why preemption does not help."""
    PLANNED = "Planned"
    """The application has a plan. The message gives its nodes and its cost."""
    PLAN_WITHDRAWN = "PlanWithdrawn"
    """A node was lost, a pod was deleted, or kube-scheduler refused. A new plan follows."""
    START_TIMED_OUT = "StartTimedOut"
    """A step of the start order went ahead without the step before."""
    PARTIALLY_PLACED = "PartiallyPlaced"
    """Capacity was lost after the first pod was bound. The rest are placed as it appears."""
    DESTINATION_MISSED = "DestinationMissed"
    """The pod did not get its place in the target layout. The message says why."""
    DEVICES_NOT_PLANNED = "DevicesNotPlanned"
    """The pod has resource claims, whose devices netcost cannot count."""
    FABRIC_UNMEASURED = "FabricUnmeasured"
    """The pod requests RDMA or EFA, but is placed by the nodes' ordinary network."""
    OVER_QUOTA = "OverQuota"
    """An ElasticQuota does not admit the pod or its application."""
    PREEMPTING = "Preempting"
    """Pods were evicted for this application. The message names them."""
    PREEMPTED = "Preempted"
    """The pod was evicted. The message says for which application."""
    SCALE_UP = "ScaleUpRequested"
    """The application waits for an elastic pool to grow."""
    NO_SCALE_UP = "NoScaleUp"
    """No node will come: a link's limit fails, placeholders are refused, or the wait is over."""
    UNKNOWN_POLICY = "UnknownPolicy"
    """The label `telemetry-policy` names no policy, and is ignored."""
    INVALID_POLICY = "InvalidPolicy"
    """The pod's TASPolicy is malformed."""
    METRIC_MISSING = "MetricMissing"
    """No node has a value for a metric that a policy or a plugin needs."""
    GPU_REQUEST_REFUSED = "GpuRequestRefused"
    """The request for Intel GPUs is malformed or not supported."""
    PLUGIN_FAILED = "PluginFailed"
    """A plugin from another package failed, and was left out."""
    MOVE_SUGGESTED = "MoveSuggested"
    """The application would gain by moving. The message says why it stays."""
    MOVING = "Moving"
    """The pod is evicted for a move. The message gives the gain and its new node."""
    MOVED = "Moved"
    """The move is complete."""
    MOVE_ABANDONED = "MoveAbandoned"
    """The move stopped. The message says why."""
    UNSUPPORTED_VERSION_SKEW = "UnsupportedVersionSkew"
    """On the scheduler's pod: the cluster does not support its kube-scheduler's version."""
    # These never become events.
    UNKNOWN_PRIORITY_CLASS = "UnknownPriorityClass"
    """The pod names a PriorityClass, and the dump has none."""
    TRAFFIC_UNMEASURED = "TrafficUnmeasured"
    """Traffic is not counted, may not be read, or is missing for some nodes."""
    NO_ROOM_TO_SURGE = "NoRoomToSurge"
    """New pods may not fit beside the old ones, so a second restart may be needed."""
    NO_GAIN = "NoGain"
    """No other layout is clearly better."""
    ROUTING_UNUSED = "RoutingUnused"
    """Calls cross zones although their Service prefers close endpoints."""
    OTHER_SCHEDULER = "OtherScheduler"
    """The pod does not name netcost's scheduler."""
    UNKNOWN_NODE = "UnknownNode"
    """The measurements name a node that the cluster lacks."""


class Event(NamedTuple):
    reason: Reason
    message: str
    """Free of ages and measured values, so that a repeat is known as one."""


def some(names: Sequence[str]) -> str:
    """The first few, for a message."""
    return abridged(names, _NAMED)
