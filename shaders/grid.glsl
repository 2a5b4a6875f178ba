// An axis of a dispatch may hold as few as 65,535 groups, so a line of groups is split into the rows of a square.
// The last row runs past the end of the line.

layout(local_size_x_id = 0) in;

uint group_number() {
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}
