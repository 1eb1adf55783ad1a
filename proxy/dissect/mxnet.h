#pragma once

#include "dissect/protocol.h"

extern const gp_protocol gp_mxnet;
